"""The paper's properties, as data."""
