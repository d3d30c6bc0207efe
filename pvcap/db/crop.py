from pvcap.db.packing import EXTRA_PREFIX as EXTRA  # noqa: F401  # ALIAS
from pvcap.db.packing import pack_scene as crop  # noqa: F401  # ALIAS
