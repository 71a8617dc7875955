"""Finding files, and getting their bytes."""

import time

# `import headrace` sets this, so that a writer can tell the files of this job from those of an earlier one.
IMPORTED_AT = time.time()
