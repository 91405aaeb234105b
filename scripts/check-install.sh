#!/usr/bin/env bash
# Installs the built wheel, and then the checkout's git URL, outside the checkout. Each must answer.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp -r "$root/examples/bank" .
"${PYTHON:-python3}" -m venv venv

install() {
  venv/bin/pip install --quiet --no-compile --constraint "$root/requirements.lock" "$1"
}

answer() {
  export SELFRAG_DATA_DIR=$work/$1
  venv/bin/selfrag ingest bank
  venv/bin/selfrag ask "What is the daily limit for cash withdrawals?" | tee answer.txt
  grep -q '500.*\[1\]' answer.txt
}

# A server or database that the caller's settings name must not get these documents.
for name in "${!SELFRAG_@}"; do
  [[ $name == SELFRAG_MODELS__CACHE_DIR ]] || unset "$name"
done

venv/bin/pip wheel --quiet --no-deps "$root"
install ./selfrag-*.whl
answer wheel
venv/bin/pip uninstall --quiet --yes selfrag
install "git+file://$root"
answer git
