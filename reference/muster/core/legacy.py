"""Names that come from the older implementations. Their callers, hosts and agents depend on each, letter for letter."""

RECOVERY_SWITCH = "CELESTEA_WORKER_RECOVER"  # ENG-45
ROUTE_PREFIX = "/celes-center/worker"  # DSP-1
TOKEN_HEADER = "x-celes-center-token"  # DSP-47
DEFAULT_PROVIDER = "celestea"  # DSP-1
DEFAULT_MODEL = "deepseek-v4-flash"  # DSP-1
FALLBACK_RECEIPT_MARK = "（自动兜底回执 · celes-worker-spawn 0.3.3 代发）"  # DSP-56
