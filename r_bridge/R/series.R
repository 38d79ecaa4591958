# `time` and `series`: the order of the rows in time, for ar1 and for robust(lags =).

# The columns' names in a formula such as ~firm + year. Any other value stays as it is.
as_column_names <- function(value, argument) {
  if (!inherits(value, "formula")) {
    return(value)
  }
  labels <- if (length(value) == 2) attr(stats::terms(value), "term.labels")
  columns <- lapply(labels, function(label) {
    column <- str2lang(label)
    is_factor <- is.call(column) && length(column) == 2 && function_name(column) %in% c("factor", "as.factor")
    if (is_factor) column[[2]] else column
  })
  if (!length(columns) || !all(vapply(columns, is.name, NA))) {
    refuse(argument, " must name columns, as in ~firm, or have a value for each row.")
  }
  vapply(columns, as.character, "")
}

is_column_name <- function(value) is.character(value) && length(value) == 1

# What gpusel.r.series reads. `time` and `series` are columns' names, values or NULL.
row_order <- function(design, time, series, data) {
  rows <- data_rows(design)
  of_rows <- function(value, argument) {
    if (is_column_name(value)) value <- data[[named_columns(stats::setNames(list(value), argument), data)[[1]]]]
    if (is.data.frame(value) && ncol(value) == 1) value <- value[[1]]
    check_rows(argument, value, attr(rows, "count"))
    value
  }
  order <- list()
  if (!is.null(series)) {
    series <- of_rows(series, "series")
    order$series <- as.array(label_codes(series[rows]))
  }
  if (!is.null(time)) {
    time <- of_rows(time, "time")[rows]
    days <- as_days(time)
    if (is.null(days) && !is.numeric(time)) refuse("time must be numbers or dates, not ", class(time)[1], ".")
    return(c(order, list(time = as.array(days %||% as.double(time)), dated = !is.null(days))))
  }
  check_rows_follow_dates(data, rows, order$series)
  if (!is.null(series)) { # each row's number in its series, in which the incomplete rows count too
    codes <- match(series, series)
    order$time <- as.array(as.double(stats::ave(codes, codes, FUN = seq_along)[rows]))
  }
  order
}

# A number for each label, and NaN for a missing one.
label_codes <- function(labels) {
  if (inherits(labels, "integer64")) labels <- as.character(labels)
  replace(as.double(match(labels, labels)), is.na(labels), NaN)
}

# Days since 1970, or NULL unless the column holds dates, as a class or as ISO text.
as_days <- function(column) {
  if (is.character(column) || is.factor(column)) {
    text <- as.character(column)
    if (!grepl("^[0-9]{4}-[0-9]{2}-[0-9]{2}", text[!is.na(text)][1])) {
      return(NULL)
    }
    formats <- c("%Y-%m-%dT%H:%M:%OS", "%Y-%m-%d %H:%M:%OS", "%Y-%m-%d %H:%M", "%Y-%m-%d")
    column <- as.POSIXct(text, tz = "UTC", tryFormats = formats, optional = TRUE)
  }
  if (inherits(column, "Date")) as.double(column) else if (inherits(column, "POSIXt")) as.double(column) / 86400
}

# Python judges the columns that may be dates or years.
check_rows_follow_dates <- function(data, rows, series) {
  if (!is.list(data)) {
    return(invisible())
  }
  may_be_years <- function(column) is_plain_number(column) && isTRUE(abs(column[!is.na(column)][1] - 2000) <= 200)
  dates <- lapply(Filter(Negate(is.null), lapply(data, as_days)), function(days) as.array(days[rows]))
  years <- lapply(Filter(may_be_years, as.list(data)), function(column) as.array(as.double(column)[rows]))
  if (length(dates) || length(years)) {
    python("check_dates", dates = dates, years = years, names = strings(names(data)), series = series)
  }
}
