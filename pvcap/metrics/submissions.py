from pvcap.metrics.submission_writer import check_writable as check_writable  # ALIAS
from pvcap.metrics.submission_writer import dense_records as dense_records  # ALIAS
from pvcap.metrics.submission_writer import grounding_record as grounded_record  # noqa: F401  # ALIAS
from pvcap.metrics.submission_writer import write_submission as write_submission  # ALIAS
