#!/usr/bin/env bash
# dist_check.sh PYTHON WHEEL: tries a wheel in new environments, away from the sources. Needs uv.
#
# First with no extras and the newest dependencies, it runs the demo and the command. Then, with each dependency at the
# lowest version that pyproject.toml allows, it runs the quick tests and those of the light extras.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
python=$1 wheel=$(realpath "$2")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset PYTHONPATH
export VIRTUAL_ENV=$work/env
bin=$VIRTUAL_ENV/bin
cd "$work"

echo "== The newest dependencies"
uv venv --quiet --python "$python" env
uv pip install --quiet "$wheel"
"$bin/python" "$checkout/examples/demo.py" --records 50000
"$bin/python" -c 'import headrace as hr; hr.write("in.tfrecord", [{"id": 1}, {"id": 2}])'
"$bin/headrace" convert in.tfrecord out.parquet
test "$("$bin/headrace" count out.parquet)" = 2

echo "== The lowest dependencies"
uv pip compile --quiet --resolution lowest-direct --output-file lowest.txt "$checkout/pyproject.toml" \
  --extra images --extra jax --extra fsspec
uv pip install --quiet --compile-bytecode --requirements lowest.txt --requirements "$checkout/requirements/quick.txt"
cd "$checkout"
"$bin/pytest" -q -n 2 -p no:cacheprovider @tests/quick.txt tests/loader/test_jax_arrays.py
