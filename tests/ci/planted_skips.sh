#!/usr/bin/env bash
# usage: planted_skips.sh SOURCE_DIR
# Plants a skip of each kind in a project that uses our tests/CMakeLists.txt, and has .ci/check-skips find it.
set -euo pipefail
# shellcheck source=tools/setup.sh
source "$1/tools/setup.sh"
export PYTHONPATH=$pytest_dir
skip_without_modules python3 pytest
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/a project"/{.ci,tests/{support,planted,unlisted}}
cd "$work/a project"
cp "$root/.ci/check-skips" .ci
cp "$root/tests/CMakeLists.txt" tests

cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.16)
project(planted C)
add_library(smforge-builder-static INTERFACE)
enable_testing()
add_subdirectory(tests)
END
echo 'int support;' >tests/support/support.c
cat >tests/planted/planted.c <<'END'
#include <criterion/criterion.h>
Test(quick, passes) {}
Test(quick, skips) { cr_skip("no tool"); }
Test(quick, disabled, .disabled = true) {}
Test(slow_suite, passes) {}
Test(slow_suite, skips) { cr_skip_test("no data"); }
END
# CMake does not see that this test is slow, so no run has it.
printf '#include <criterion/criterion.h>\nTest( slow_suite, never_run) {}\n' >tests/unlisted/unlisted.c
cat >tests/planted/tests.cmake <<'END'
add_test(NAME passes COMMAND true)
add_test(NAME exits-77 COMMAND sh -c "echo no program; exit 77")
set_tests_properties(exits-77 PROPERTIES SKIP_RETURN_CODE 77)
add_test(NAME disabled COMMAND true)
set_tests_properties(disabled PROPERTIES DISABLED ON)
smf_add_skipped_test(left-out "no headers")
add_test(NAME pytest COMMAND python3 -m pytest "${CMAKE_CURRENT_LIST_DIR}")
END
printf 'import pytest\npytest.importorskip("no_such_module")\n' >tests/planted/test_module.py
cat >tests/planted/test_cases.py <<'END'
import pytest
def test_passes(): pass
def test_skips(): pytest.skip("no card")
@pytest.mark.xfail(reason="a known fault")
def test_xfails(): assert False
@pytest.mark.parametrize("case", [])
def test_no_cases(case): pass
END
planted=(
    'ctest-all: exits-77: no program'
    'ctest-all: disabled: *'
    'ctest-all: left-out: Skipped: no headers'
    'pytest: *test_module: collection skipped'
    'pytest: *.test_skips: no card'
    'pytest: *.test_xfails: a known fault'
    'pytest: *.test_no_cases*: got empty parameter set*'
    'planted: quick::skips: no tool'
    'planted: quick::disabled: *'
    'planted-slow: slow_suite::skips: no data'
    'unlisted: slow_suite::never_run: *'
)

# allow UNLESS PATTERN...
allow() { for pattern in "${@:2}"; do echo "$pattern | $1 | It is planted."; done >.ci/allowed-skips; }

# expect STATUS FORBIDDEN_SKIPS [OPTION]
expect() {
    local status=0
    .ci/check-skips build/test-reports "${@:3}" >log 2>&1 || status=$?
    [[ $status == "$1" && $(grep -c ^FORBIDDEN log) == "$2" ]] ||
        fail "expected status $1 and $2 forbidden skips, but got $status: $(cat .ci/allowed-skips log)"
}

quietly cmake -S . -B build
quietly cmake --build build
allow - "${planted[@]}"
expect 1 0
grep -q 'lacks the reports' log

# ctest itself passes, which is why the checker exists.
(cd build && quietly ctest --output-junit test-reports/ctest-all.xml)
expect 0 0
for i in "${!planted[@]}"; do
    allow - "${planted[@]:0:i}" "${planted[@]:i+1}"
    expect 1 1
done
# The last list lacks only the slow test that no run has.
expect 0 0 --without-slow

allow ../data "${planted[@]}"
expect 0 0
mkdir ../data
expect 1 "${#planted[@]}"
