# Sets PYTHON, unless it is set: the interpreter that install_tool.sh made, else the one on PATH.
if [ -z "${PYTHON:-}" ]; then
    PYTHON="$here/../../.venv/bin/python"
    [ -x "$PYTHON" ] || PYTHON=python3
fi
