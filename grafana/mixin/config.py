"""The choices that the dashboard and the rules share."""

# Where the Streamlit app and the runbook are. The dashboard has a variable for the first.
APP_URL = "http://localhost:8501"
RUNBOOK = "runbook.md"

# The window over which recording rules and most alerts count.
WINDOW = "15m"
# Conversations are counted as they begin and break later, so their share needs a longer one.
CONVERSATION_WINDOW = "1h"
# A cause is new if the integration had no break of it for this long before.
NEW_CAUSE_LOOKBACK = "1d"
# A series that was absent for this long before a window counts as born inside it.
ABSENT_FOR = "1h"

# Minimum traffic, so that a trickle doesn't page anyone.
MIN_REJECTED_REQUESTS = 3
MIN_CONVERSATIONS = 20
MIN_RESPONSES = 20
MIN_OBSERVATIONS = 20

MAX_REJECTED_SHARE = 0.01
MAX_BROKEN_SHARE = 0.05
MAX_HEADER_MISSING_SHARE = 0.5
MAX_DROPPED_SHARE = 0.01
