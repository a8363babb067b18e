"""Write a case's files and put its claim as a user does: in Python, by command, or in a batch.

Each route returns the answer as JSON, with the verdict "refused" for bad input.
"""

import contextlib
import csv
import io
import json

import reludiff
from reludiff.cli import main
from tests.campaign.runner import require

_EXIT_CODES = {"verified": 0, "bounded": 0, "falsified": 1, "refused": 2, "unknown": 3}


def ask(case, folder, **more):
    a, b = case.a.save(folder / "a"), case.b.save(folder / "b")
    region = case.region(folder) if case.region else _box_file(case, folder)
    said = {name: value for name, value in case.claim.items() if name not in case.unsaid}
    route = {"python": _in_python, "command": _by_command, "batch": _in_a_batch}[case.route]
    return route(a, b, region, said | more)


def _box_file(case, folder):
    ((lower, upper),) = case.boxes
    path = folder / "box.json"
    path.write_text(json.dumps({"lower": lower.tolist(), "upper": upper.tolist()}))
    return {"box": path}


def _in_python(a, b, region, claim):
    function = reludiff.bound if "gap" in claim else reludiff.verify
    try:
        given = reludiff.load(a), reludiff.load(b), reludiff.read_box(region["box"])
        return function(*given, **claim, threads=1).to_json()
    except reludiff.InputError as error:
        return {"verdict": "refused", "error": str(error)}


def _by_command(a, b, region, claim):
    command = "bound" if "gap" in claim else "verify"
    code, answer = _run(command, a, b, *_flags(region | claim), "--json")
    require(code == _EXIT_CODES[answer["verdict"]], f"exit code {code} for {answer['verdict']}")
    return answer


def _in_a_batch(a, b, region, claim):
    row = {"a": a, "b": b} | region | claim
    flags = _flags({"attack": row.pop("attack")})
    instances, results = a.with_name("list.csv"), a.with_name("results.jsonl")
    with instances.open("w", newline="") as file:
        csv.writer(file).writerows([row, map(_cell, row.values())])
    code, answer = _run("batch", instances, "--out", results, *flags, "--json")
    (answer,) = answer.get("records", [answer])
    if answer["verdict"] == "error":
        answer["verdict"] = "refused"
    require(code == _EXIT_CODES[answer["verdict"]], f"exit code {code} for {answer['verdict']}")
    return answer


def _cell(value):
    if isinstance(value, bool):
        return "yes" if value else "no"
    return " ".join(map(str, value)) if isinstance(value, list | tuple) else value


def _flags(options):
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if name == "attack":
            yield from [] if value else ["--no-attack"]
        elif isinstance(value, bool):
            yield from [flag] if value else []
        elif isinstance(value, tuple):
            yield from (flag, *value)
        else:
            yield from (flag, _cell(value).replace(" ", ",") if name == "outputs" else value)


def _run(*arguments):
    with (
        contextlib.redirect_stdout(io.StringIO()) as out,
        contextlib.redirect_stderr(io.StringIO()) as errors,
    ):
        code = main([*map(str, arguments), "--threads", "1"])
    if code == 130:  # the command has caught a Ctrl-C that was meant for the campaign
        raise KeyboardInterrupt
    if code not in _EXIT_CODES.values():
        raise RuntimeError(f"exit code {code}: {errors.getvalue()}{out.getvalue()}")
    if out.getvalue():
        return code, json.loads(out.getvalue())
    return code, {"verdict": "refused", "error": errors.getvalue()}
