#!/bin/sh
# Label texts with their five likeliest classes, and write a report on how well that goes.
# Both files are CSV, with the columns text and label.
set -eu
usage="usage: label_texts.sh TRAIN TEST [FOLDER]"
train=${1:?$usage} test=${2:?$usage} folder=${3:-build/texts}
mkdir -p "$folder"

manyclass train "$train" -o "$folder/texts.model"
manyclass predict "$folder/texts.model" "$test" --top 5 --carry text -o "$folder/predictions.csv"
manyclass evaluate "$folder/texts.model" "$test"
manyclass report "$folder/texts.model" "$test" -o "$folder/report.html"
