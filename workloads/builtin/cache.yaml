# The entry cache by size, with fan-out to readers at the tail and a second behind
#
# A second of this traffic is about 50 MiB. Readers at the tail need no cache,
# and those that lag are served from the storage unless it holds their lag.
# There is one partition, since only then does a consumer keep its lag exactly.
name: cache
partitionsPerTopic: 1
messageSize: 1KiB
producerRate: 50000
warmupDuration: 2s
testDuration: 4s
matrix:
  consumerLag: [0s, 1s]
  subscriptionsPerTopic: [1, 4]
  cacheSize: [0, 16MiB, 256MiB]
