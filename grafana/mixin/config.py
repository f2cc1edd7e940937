"""The choices that the dashboard and the rules share."""

# The window over which recording rules and most alerts count.
WINDOW = "15m"
# Conversations are counted as they are first judged and break later, so their share needs a longer one.
CONVERSATION_WINDOW = "1h"
# A cause is new if the integration had no break of it for this long before. An alert's link covers the same time.
CAUSE_LOOKBACK = "24h"

# Runs of one instance are told apart in steps of this length, or in this many steps of a longer dashboard range.
RUN_STEP = "15s"
MAX_RUN_STEPS = 720
# Metrics are pushed once a minute, and every point of a chart needs a sample.
MIN_CHART_STEP = "2m"

# Minimum traffic, so that a trickle doesn't page anyone.
MIN_REJECTED_REQUESTS = 3
MIN_CONVERSATIONS = 20
MIN_RESPONSES = 20
MIN_OBSERVATIONS = 20

MAX_REJECTED_SHARE = 0.01
MAX_BROKEN_SHARE = 0.05
MAX_HEADER_MISSING_SHARE = 0.5
MAX_DROPPED_SHARE = 0.01
