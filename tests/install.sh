# Sourced from the top of the checkout: installs what the tests need and activates their venv.

venv=${JOBKIT_TEST_VENV:-.venv}

if ((EUID == 0)) && command -v apt-get >/dev/null; then
  missing=()
  while read -r package; do
    status=$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null || true)
    [[ $status == installed ]] || missing+=("$package")
  done <tests/cluster/debian-packages.txt
  if ((${#missing[@]})); then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
  fi
fi

# The venv keeps a copy of the file it was filled from, so that an unchanged one costs no pip run.
if ! cmp --silent pyproject.toml "$venv/pyproject.toml"; then
  [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
  "$venv/bin/pip" install --quiet --editable ".[${JOBKIT_TEST_EXTRA:-test}]"
  cp pyproject.toml "$venv/"
fi

source "$venv/bin/activate"
