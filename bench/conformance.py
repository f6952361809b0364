"""Times `primref conform` on small cases through the C interface, with every check on and the backend isolated."""

import json
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CASES = 200_000


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        library, report = Path(folder) / "librows.so", Path(folder) / "report.json"
        source = ROOT / "examples" / "backends" / "rows.c"
        subprocess.run(
            ["cc", "-O2", "-shared", "-fPIC", "-I", ROOT / "conform" / "include", source, "-o", library], check=True
        )
        command = [ROOT / "build" / "primref", "conform", "--backend", library, "--json", report]
        start = time.perf_counter()
        subprocess.run([*map(str, command), "--generate", str(CASES)], check=True, capture_output=True)
        seconds = time.perf_counter() - start
        passed = json.loads(report.read_text())["passed"]
    print(f"{passed:,} cases generated, answered, run twice and checked: {passed / seconds:,.0f} a second.")


if __name__ == "__main__":
    main()
