import sys
from pathlib import Path

import yaml
from fitting import fit

config, data, seed, out = sys.argv[1:]
fit(yaml.safe_load(Path(config).read_bytes()), data, int(seed), out)
