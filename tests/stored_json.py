"""Comparing JSON with a sample that an earlier version wrote."""


def lost_fields(sample, now, place=""):
    """Return the sample's fields that are gone or have another type. New ones are allowed."""
    if isinstance(sample, dict) and isinstance(now, dict):
        gone = [f"{place}.{name}" for name in sample if name not in now]
        kept = [(sample[name], now[name], f"{place}.{name}") for name in sample if name in now]
        return gone + [field for pair in kept for field in lost_fields(*pair)]
    if isinstance(sample, list) and isinstance(now, list):
        return lost_fields(sample[0], now[0] if now else None, f"{place}[0]") if sample else []
    return [] if type(sample) is type(now) else [place]
