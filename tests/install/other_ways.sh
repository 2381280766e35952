#!/usr/bin/env bash
# Installs the last commit in the ways that CI leaves out, outside the checkout, and runs a check
# with each. Arguments: some of cpack, fetchcontent, pip and wheel. CPack packs build/, and the wheel
# is that of `./dev wheel`.
set -euo pipefail
root=$(dirname "$(realpath "$0")")/../..
root=$(realpath "$root")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

build_and_test() {
  cmake -G Ninja -S "$1" -B "$2" --log-level=WARNING "${@:3}"
  cmake --build "$2" --parallel "$(nproc)"
  ctest --test-dir "$2" --output-on-failure --no-tests=error
}

# A check, an audit and a C++ plug-in, in a new environment that has this requirement.
try_package() {
  python3 -m venv "$way"
  (
    cd "$way"
    PATH=$PWD/bin:$PATH
    pip install --quiet "$1" torch numpy
    python "$root/docs/examples/leaky.py" | grep 'scaled by 0.5'
    "$root/docs/examples/python_commands.sh" >/dev/null
    mkdir cpp && cd cpp
    "$root/docs/examples/commands.sh" "$(python -c 'import gradcheck; print(gradcheck.cmake_prefix_path)')" >/dev/null
  )
  echo "$way: a check, an audit and a plug-in ran"
}

(($# > 0)) || set -- cpack fetchcontent pip wheel
for way in "$@"; do
  case $way in
    cpack)
      cpack --config "$root/build/CPackConfig.cmake" -B archive
      mkdir unpacked && tar -xf archive/gradcheck-*.tar.gz -C unpacked --strip-components 1
      unpacked/bin/gradcheck check softmax --device cpu
      build_and_test "$root/docs/examples/project" cpack -D CMAKE_PREFIX_PATH="$work/unpacked"
      ;;
    fetchcontent)
      build_and_test "$root/tests/install/parent" parent -D "URL=file://$root" -D "TAG=$(git -C "$root" rev-parse HEAD)"
      ;;
    pip) try_package "git+file://$root" ;;
    wheel) try_package "$root"/dist/gradcheck-*.whl ;;
    *)
      echo "unknown way: $way" >&2
      exit 2
      ;;
  esac
done
