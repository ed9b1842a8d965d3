"""Names that come from the older implementations. Their callers, hosts and agents depend on each, letter for letter."""

RECOVERY_SWITCH = "CELESTEA_WORKER_RECOVER"  # ENG-45
ROUTE_PREFIX = "/celes-center/worker"  # DSP-1
TOKEN_HEADER = "x-celes-center-token"  # DSP-47
DEFAULT_PROVIDER = "celestea"  # DSP-1
DEFAULT_MODEL = "deepseek-v4-flash"  # DSP-1
FALLBACK_RECEIPT_MARK = "（自动兜底回执 · celes-worker-spawn 0.3.3 代发）"  # DSP-56
BLOCK_MARK = "【完成反馈（自动注入）】"  # DSP-56
WID_TAKEN_ERROR = 'wid "{wid}" 已占用（registry 已有历史行：{status}），名字永不复用'  # DSP-56
DELETION_ALERT = "delete_worker {} 已硬删除会话 {}（dir={}, detached={}）"  # DSP-56
INBOX = "coplanner/mailbox/coordinator/inbox.jsonl"  # DSP-23

# How the folders begin that their test runs leave behind, and that `muster tmp-clean` removes.
TEMP_FOLDER_PREFIXES = (
    *("ts-", "playwright-", "celestea-", "tsx-", "vitest-", "i18n-test", "i18n-datafolder"),
    *("audit-sink-test", "wg-stubs", "nms-fixture", "nms-closedloop"),
)
