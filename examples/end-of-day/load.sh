# Adds up one kind of row of the day's feed.
set -e
cd "../days/$TOCKD_DATE"
awk -F, -v kind="$1" '$1 == kind { sum += int($2) } END { print sum + 0 }' feed.csv > "$1"
