#!/usr/bin/env bash
# Installs the last commit in the ways that CI leaves out, outside the checkout, and runs a check
# with each. Arguments: some of cpack, fetchcontent and pip. CPack packs build/.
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

(($# > 0)) || set -- cpack fetchcontent pip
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
    pip)
      python3 -m venv environment
      environment/bin/pip install --quiet "git+file://$root"
      environment/bin/python -c 'import gradcheck; print(gradcheck.__version__)'
      environment/bin/gradcheck check softmax --device cpu
      ;;
    *)
      echo "unknown way: $way" >&2
      exit 2
      ;;
  esac
done
