# Drain a cold backlog under load, and see what that costs producers
#
# The backlog is many times the servers' caches, and their files are evicted
# from the page cache before it is read. To compare bookies with tiered storage:
#   --set layout=ledger --set readFrom=bookies,directory,s3
name: catch-up
partitionsPerTopic: 16
messageSize: 1KiB
producerRate: 50000
consumerBacklogSizeGB: 2
backlogProducerRate: max
warmupDuration: 1s
testDuration: 5s
matrix:
  layout: [segment, ledger]
