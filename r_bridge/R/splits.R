# Folds that name their own training rows, as a series needs.

# A list of labels is a list of vectors, and a list of splits is one of lists.
are_splits <- function(folds) is.list(folds) && !is.data.frame(folds) && length(folds) && is.list(folds[[1]])

# The splits as pairs of positions among the design's rows, counting from 0 for Python.
# `places` says where each of those rows is among the `count` that the splits refer to.
own_splits <- function(splits, places, count) {
  own_rows <- function(rows, number) {
    if (is.logical(rows) && length(rows) == count && !anyNA(rows)) rows <- which(rows)
    if (!is.numeric(rows) || !all(rows %in% seq_len(count))) {
      refuse("Split ", number, " of folds has something other than row numbers from 1 to ", count, ".")
    }
    as.array(as.integer(unlist(positions[as.character(as.integer(rows))], use.names = FALSE)))
  }
  positions <- split(seq_along(places) - 1L, places) # `subset` may take a row twice
  lapply(seq_along(splits), function(number) {
    pair <- splits[[number]]
    if (!is.list(pair) || length(pair) != 2 || !is.null(names(pair)) && !setequal(names(pair), c("train", "test"))) {
      refuse("Split ", number, " of folds must be list(train = rows, test = rows).")
    }
    if (!is.null(names(pair))) pair <- pair[c("train", "test")]
    own <- lapply(unname(pair), own_rows, number)
    if (!all(lengths(own))) refuse("Split ", number, " of folds has no complete row to train on, or none to test.")
    if (any(own[[2]] %in% own[[1]])) refuse("Split ", number, " of folds tests rows that it also trains on.")
    own
  })
}

# The rows of the subset in `count` + 1 runs, each later one predicted from all those before it.
# Incomplete rows keep their places in the runs.
forward_splits <- function(design, count) {
  total <- nrow(design$x) + length(design$na.action)
  if (!is.numeric(count) || length(count) != 1 || !count %in% seq_len(total - 1)[-1]) {
    refuse("With forward = TRUE, folds must be a whole number from 2 to ", total - 1, ".")
  }
  run <- total %/% (count + 1)
  ends_of_training <- total - run * rev(seq_len(count))
  splits <- lapply(ends_of_training, function(end) list(seq_len(end), end + seq_len(run)))
  own_splits(splits, setdiff(seq_len(total), design$na.action), total)
}
