"""libprimref_pass in a host that is nothing like primref."""

import json
import re
from pathlib import Path

from project import EXAMPLE, ROOT, run, with_inputs_and_outputs


def test_it_shows_only_its_interface_and_links_no_kernels(prefix):
    library = next(prefix.rglob("libprimref_pass.so"))
    symbols = run("nm", "--dynamic", "--defined-only", "--demangle", library).splitlines()
    assert symbols and all(" primref::pass::Graph::" in symbol for symbol in symbols)
    assert not re.search("omp|blas|hwy|LLVM", run("ldd", library))


def test_it_serves_a_host_with_another_llvm_and_no_exceptions(prefix, tmp_path):
    library = next(prefix.rglob("libprimref_pass.so"))
    own = re.search(
        r"(?i)LLVM \(modules: support\).* found: YES (\d+)", (ROOT / "build/meson-logs/meson-log.txt").read_text()
    )[1]
    config = next(path for path in Path("/usr/bin").glob("llvm-config-*") if not path.name.endswith(own))
    llvm = run(config, "--link-static", "--cxxflags", "--ldflags", "--libs", "support").split()
    source = Path(__file__).with_name("host_with_llvm.cpp")
    flags = ["-std=c++17", "-fno-exceptions", "-fno-rtti", f"-I{prefix}/include", f"-Wl,-rpath,{library.parent}"]
    run("c++", source, library, *llvm, "-ltinfo", *flags, "-o", tmp_path / "host")
    lines = run(tmp_path / "host", f"{EXAMPLE}.pt2", lowered := tmp_path / "lowered.json").splitlines()

    assert lines[0] == "LLVM " + config.name.split("-")[-1]
    assert lines[1:3] == ["fits before: 0", "fits after: 1"]
    nodes = json.loads(lowered.read_text())["nodes"]
    sums = sum(node["op"] == "aten.index_add.default" for node in nodes)
    assert lines[3:6] == [f"nodes: {len(nodes)}", f"index_add: {sums}", "verdict: 1"]
    assert lines[6].endswith(": 256 bytes") and lines[7:9] == ["saved: 1", "onnx: 1"]
    causes = [
        "2: .*No such file",
        "0: .*not valid JSON",
        "3: .*the rule for aten.relu.default gives bool",
        "0: .*did you mean 'aten.relu'",
    ]
    for line, cause in zip(lines[9:], causes, strict=True):
        assert re.match(f"error {cause}", line)
    assert "matches" in run(prefix / "bin" / "primref", "run", lowered, *with_inputs_and_outputs(EXAMPLE))


def test_it_is_configured_without_the_kernels_dependencies(tmp_path):
    assert not re.search("(?i)openmp|blas|hwy|cuda", run("meson", "setup", tmp_path, ROOT, "-Dpass_only=true"))
    assert "libprimref_pass.so" in run("ninja", "-C", tmp_path, "-n")
