#!/usr/bin/env bash
# Installs the built wheel, and then the checkout's git URL, outside the checkout. Each must answer.
set -euo pipefail
root=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
.venv/bin/python -m pip wheel --quiet --no-deps --wheel-dir "$work" .
cp -r examples/bank "$work"
.venv/bin/python -m venv "$work/venv"
cd "$work"

answer() {
  export SELFRAG_DATA_DIR=$work/$1
  venv/bin/selfrag ingest bank
  venv/bin/selfrag ask "What is the daily limit for cash withdrawals?" | tee answer.txt
  grep -q '500.*\[1\]' answer.txt
}

venv/bin/pip install --quiet --no-compile --constraint "$root/requirements.lock" ./*.whl
answer wheel
venv/bin/pip uninstall --quiet --yes selfrag
venv/bin/pip install --quiet --constraint "$root/requirements.lock" "git+file://$root"
answer git
