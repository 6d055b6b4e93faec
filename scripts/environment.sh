# Sourced by the other scripts. Makes .venv in the checkout, installs the package there, and activates it.
# PYTHON names the interpreter to build it with: 3.11 or later, by default python3.

root="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"

use_environment() {
    local extra="$1" venv="$root/.venv" wanted
    wanted="$(echo "$root" | cat - "$root/setup.cfg" "$root/scripts/constraints.txt" | cksum)"
    if [[ "$(cat "$venv/installed-$extra" 2>/dev/null)" != "$wanted" ]]; then
        echo "Installing torchdemeter into $venv" >&2
        "${PYTHON:-python3}" -m venv "$venv"
        "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
            --constraint "$root/scripts/constraints.txt" --editable "$root[$extra]"
        echo "$wanted" >"$venv/installed-$extra"
    fi
    PATH="$venv/bin:$PATH"
}
