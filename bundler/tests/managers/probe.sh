# shellcheck shell=sh
# The app under test, run by BusyBox as `sh probe.sh PORT`. It notes what happens to it in its data folder.
note() { echo "$1" >>"$KNARR_DATA_DIR/events" && : >"$KNARR_DATA_DIR/last-$1"; }
trap 'note INT; exit' INT
trap '[ -n "$DEAF" ] || { note TERM; exit; }' TERM
trap 'echo "on request"' USR1
echo "on stdout"
if [ -e broken ]; then
    echo "this release is broken" >&2
    exit 7
fi
note start
httpd -f -p "127.0.0.1:$1" -h www &
while :; do
    sleep 1 &
    wait $!
done
