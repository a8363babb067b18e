#!/bin/sh
# Usage: install_tool.sh v1
# Installs reludiff from this checkout into its .venv.
set -eu
[ "${1:-}" = v1 ] || { echo "usage: $0 v1" >&2; exit 2; }

checkout=$(cd "$(dirname "$0")/../.." && pwd)
"${PYTHON:-python3}" -m venv "$checkout/.venv"
"$checkout/.venv/bin/python" -m pip install --editable "$checkout"
