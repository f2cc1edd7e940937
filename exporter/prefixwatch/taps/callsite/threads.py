from prefixwatch.taps.hand_offs import follow_threads as follow_threads
