#!/bin/sh
# Usage: prepare_instance.sh v1 CATEGORY ONNX VNNLIB
# Reads the instance and keeps nothing. A non-zero exit tells the competition to skip it.
set -eu
[ $# -eq 4 ] && [ "$1" = v1 ] || { echo "usage: $0 v1 CATEGORY ONNX VNNLIB" >&2; exit 2; }

here=$(dirname "$0")
. "$here/python.sh"
exec "$PYTHON" "$here/instance.py" "$3" "$4"
