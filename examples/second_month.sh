#!/bin/sh
# A ticket router's second month, in which tickets for some new teams begin to arrive.
# The files are CSV, with the columns text and label. TEST is a random sample of the second month's
# tickets, and shares no row with FEBRUARY.
set -eu
usage="usage: second_month.sh JANUARY FEBRUARY TEST [FOLDER]"
january=${1:?$usage} february=${2:?$usage} test=${3:?$usage} folder=${4:-build/router}
mkdir -p "$folder"

manyclass train "$january" -o "$folder/january.model"

# Does its certificate still hold? The exit code 3 is an alarm, and a reason to go on.
manyclass monitor "$folder/january.model" "$february" --state "$folder/january.json" || [ $? -eq 3 ]

# Which of the new labels deserve a second look, and why did the router answer as it did?
manyclass audit "$february" --carry text -o "$folder/audit.csv"
manyclass explain "$folder/january.model" "$test" --top 3 --json >"$folder/explanations.json"

# Learn February without January's tickets, and go on only if the error is sure not to rise.
manyclass update "$folder/january.model" "$february" --certify "$test" -o "$folder/february.model"
manyclass compare "$folder/january.model" "$folder/february.model" "$test" --max-rise 0
manyclass report "$folder/february.model" "$test" -o "$folder/report.html"
