"""Turn a .mat file on standard input into an .npz file on standard output.

This runs as a process of its own, because SciPy's reader can crash on a damaged file.
"""

import io
import sys

import numpy as np
from scipy.io import loadmat, matlab, whosmat


def convert(content: io.BytesIO, max_bytes: int) -> bytes:
    """Return a .mat file's matrices as the bytes of an .npz file. Refuse a file that holds anything else."""
    if matlab.matfile_version(content)[0] > 1:
        raise ValueError("it is of version 7.3; save it with -v7")
    entries = whosmat(content)
    if sum(np.prod(shape, dtype=float) for _, shape, _ in entries) * 8 > max_bytes:
        raise ValueError(f"unpacked, it is larger than {max_bytes // 10**6} MB")
    for key, _, kind in entries:
        if not kind.startswith(("double", "single", "int", "uint")):
            raise ValueError(f"{key} is of class {kind}; save plain matrices")
    converted = io.BytesIO()
    np.savez(converted, **{key: value for key, value in loadmat(content).items() if not key.startswith("__")})
    return converted.getvalue()


if __name__ == "__main__":
    sys.stdout.buffer.write(convert(io.BytesIO(sys.stdin.buffer.read()), int(sys.argv[1])))
