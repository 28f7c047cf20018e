#!/bin/sh
# Makes sure that the browser tests will find Chromium or Chrome. Only root's run installs one.
set -eu

for name in "${TOPICSCAN_BROWSER:-chromium}" chromium-browser google-chrome; do
    command -v "$name" >/dev/null && exit 0
done
if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
    apt-get update -qq
    export DEBIAN_FRONTEND=noninteractive
    exec apt-get install -y -qq --no-install-recommends chromium fonts-liberation
fi
echo "Install Chromium or Chrome, and put it on the PATH or name it in TOPICSCAN_BROWSER." >&2
exit 1
