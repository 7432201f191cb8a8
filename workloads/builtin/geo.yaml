# Replicate to a standby cluster over a simulated link, through an outage
#
# Producers use the primary, and consumers check every message on the standby,
# so end-to-end latency includes the link. The round trip is twice linkDelay.
name: geo
standby: true
partitionsPerTopic: 4
messageSize: 1KiB
producerRate: 10000
linkDelay: 50ms
linkBandwidth: 100MiB
linkOutage: 25%
warmupDuration: 2s
testDuration: 20s
matrix:
  layout: [segment, ledger]
