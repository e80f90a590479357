"""Usage: pip_as.py PIP_FOLDER MARKERS_JSON PIP_ARGUMENT...

pip's --platform and --python-version choose the wheels, but it still judges a requirement such as
`tomli; python_version < "3.11"` by the interpreter that runs it. This has it judge by the target.
It reaches into pip, which is why the kit pins pip's version.
"""

import json
import runpy
import sys
from importlib import import_module

if __name__ == "__main__":
    sys.path.insert(0, sys.argv.pop(1))
    markers = import_module("pip._vendor.packaging.markers")
    environment = {**markers.default_environment(), **json.loads(sys.argv.pop(1))}
    vars(markers)["default_environment"] = environment.copy
    runpy.run_module("pip", run_name="__main__", alter_sys=True)
