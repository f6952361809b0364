"""A backend that speaks JSON Lines, as a program in any language could.

primref conform --backend 'run:python3 examples/backends/take.py' --generate 1000
"""

import json
import sys
from typing import Any


def take(source: dict[str, Any], index: dict[str, Any]) -> dict[str, Any]:
    data = source["data"]
    if index["dtype"] != "int64":
        return {"error": "the index must be int64"}
    if not all(-len(data) <= i < len(data) for i in index["data"]):
        return {"error": "an index is out of range"}
    return {"outputs": [{"dtype": source["dtype"], "shape": index["shape"], "data": [data[i] for i in index["data"]]}]}


for line in sys.stdin:
    request = json.loads(line)
    reply = take(*request["args"]) if "op" in request else {"name": "take", "ops": ["aten.take"]}
    print(json.dumps(reply), flush=True)
