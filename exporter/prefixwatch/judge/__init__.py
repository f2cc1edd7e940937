"""From a fingerprinted request and the API's reply to a verdict, a break and what it cost."""
