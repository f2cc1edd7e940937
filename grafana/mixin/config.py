"""The choices that the dashboard and the rules share."""

# The window over which recording rules and most alerts count.
WINDOW = "15m"
# Conversations are counted as they are first judged and break later, so their share needs a longer one.
CONVERSATION_WINDOW = "1h"
# A cause is new if the integration had no break of it for this long before. An alert's link covers the same time.
CAUSE_LOOKBACK = "24h"

# A chart's share is taken over at least this long, and needs this many requests, so that light traffic doesn't swing.
MIN_CHART_WINDOW = "10m"
MIN_CHART_REQUESTS = 5

# A job's silence is a fault once one of its processes has run this long: the first if Prometheus still has targets
# for the job, and otherwise the second, since a job with no targets may simply have ended.
SCRAPED_SERVICE_SECONDS = 3600
ANY_SERVICE_SECONDS = 86_400

# Minimum traffic, so that a trickle doesn't page anyone.
MIN_REJECTED_REQUESTS = 3
MIN_CONVERSATIONS = 20
MIN_RESPONSES = 20
MIN_OBSERVATIONS = 20

MAX_REJECTED_SHARE = 0.01
MAX_BROKEN_SHARE = 0.05
MAX_HEADER_MISSING_SHARE = 0.5
MAX_DROPPED_SHARE = 0.01
MIN_COVERAGE = 0.9
