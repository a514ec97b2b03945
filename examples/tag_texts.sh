#!/bin/sh
# Tag texts twice: with tags that are nearly all right, and with five suggestions for an editor.
# Both files have a column text, and a column with each row's tags.
set -eu
usage="usage: tag_texts.sh TRAIN TEST [FOLDER]"
train=${1:?$usage} test=${2:?$usage} folder=${3:-build/tags}
model=$folder/tags.model
mkdir -p "$folder"

manyclass train "$train" --multi-label -o "$model"
manyclass evaluate "$model" "$test"
manyclass report "$model" "$test" -o "$folder/report.html"
manyclass predict "$model" "$test" --top 5 --carry text -o "$folder/suggestions.csv"
manyclass predict "$model" "$test" --precision 0.8 --carry text -o "$folder/tags.csv"
