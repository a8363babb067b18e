"""Results in words and tables, and as HTML pages, which need the extra `report`."""
