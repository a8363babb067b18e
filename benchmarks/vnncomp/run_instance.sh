#!/bin/sh
# Usage: run_instance.sh v1 CATEGORY ONNX VNNLIB RESULTS TIMEOUT
# ONNX is a path, or names the networks, as in "[('f', 'a.onnx'), ('g', 'b.onnx')]".
set -eu
[ $# -eq 6 ] && [ "$1" = v1 ] ||
    { echo "usage: $0 v1 CATEGORY ONNX VNNLIB RESULTS TIMEOUT" >&2; exit 2; }

here=$(dirname "$0")
. "$here/python.sh"
exec "$PYTHON" "$here/instance.py" "$3" "$4" --results "$5" --timeout "$6"
