#!/bin/sh
# Gives the compose file's cluster enough nodes for the sessions that run and those that wait. Run it from cron.
set -eu
case "$#:${1:-}${2:-}" in
  2:*[!0-9]* | [!2]*) echo "Usage: autoscale.sh MIN_NODES MAX_NODES" >&2; exit 2 ;;
esac
min=$1 max=$2
cd "$(dirname "$0")"

# The token stays in the container, and off every command line.
metrics=$(docker compose exec -T coordinator sh -c \
  'echo "Authorization: Bearer $BATON_OPERATOR_TOKEN" | curl --fail --silent --show-error --header @- http://127.0.0.1:7420/metrics')
wanted=$(echo "$metrics" | sed -n 's/^baton_server_slots_wanted[^ ]* //p')
slots=$(docker compose config --environment | sed -n 's/^BATON_SLOTS=//p')
present=$(docker compose ps --quiet executor | wc -l)

nodes=$(( (${wanted:?is not in /metrics} + ${slots:-16} - 1) / ${slots:-16} ))
[ "$nodes" -le "$max" ] || nodes=$max
[ "$nodes" -ge "$min" ] || nodes=$min
# Compose can't be told which node to stop, and would end its commands. So the pool shrinks only while it is idle.
if [ "$nodes" -gt "$present" ] || { [ "$nodes" -lt "$present" ] && [ "$wanted" -eq 0 ]; }; then
  docker compose up --detach --no-deps --no-recreate --scale "executor=$nodes" executor
fi
