#!/bin/sh
# Check that a GET request for URL succeeds. Redirects count as success and are not followed.
#
# Usage: http.sh URL

case $1 in
    http://* | https://*) ;;
    *)
        echo "The argument must be an http or https URL"
        exit 3
esac

if command -v curl > /dev/null; then
    output=$(curl -q -sS --globoff -o /dev/null -w '\nHTTP/ %{http_code}\n' "$1" 2>&1)
    error=$(printf '%s\n' "$output" | sed -n 's/^curl: ([0-9]*) //p')
elif command -v wget > /dev/null; then
    output=$(LC_ALL=C wget -S --tries=1 --max-redirect=0 -O /dev/null "$1" 2>&1)
    error=$(printf '%s\n' "$output" | sed -n 's/.*failed: //p; s/^ERROR: //p')
else
    echo "Neither curl nor wget is installed"
    exit 3
fi

status=$(printf '%s\n' "$output" | awk '$1 ~ /^HTTP\// { status = $2 } END { print status }')
case $status in
    [23]??) echo "Request succeeded with HTTP $status" ;;
    [45]??)
        echo "Request failed with HTTP $status"
        exit 2 ;;
    *)
        echo "Request failed: ${error:-no response}"
        exit 2
esac
