#!/usr/bin/env bash
# scripts/tpu_pod.sh NAME ZONE --preset=large --data=/shared/table.csv --out=/shared/out
#
# Every worker needs the package with its tpu extra, and the same paths, as on a Filestore mount.
set -euo pipefail
name=${1:?the TPU name} zone=${2:?its zone}
shift 2
exec gcloud compute tpus tpu-vm ssh "$name" --zone="$zone" --worker=all \
  --command="$(printf '%q ' python3 -m tttscl_jax discover --distributed "$@")"
