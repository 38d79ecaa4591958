# New dates, times and durations, in the unit and the zone of the fitted ones.

# Dates, times and the like, whose numbers count days, seconds or some other unit.
is_measure <- function(column) inherits(column, c("Date", "POSIXt", "difftime", "units"))

# Those of these columns, without their rows.
measures_among <- function(columns) lapply(Filter(is_measure, columns), `[`, 0)

# A new column in the unit of the one that was fitted.
in_units_of <- function(new, fitted, name) {
  if (!is_measure(new) && !is_measure(fitted)) {
    return(new)
  }
  if (is.logical(new) && all(is.na(new))) {
    return(fitted[rep(NA_integer_, length(new))])
  }
  if (inherits(fitted, "Date") && inherits(new, "POSIXt")) {
    clock <- as.POSIXlt(new)
    return(as.Date(clock) + (clock$hour + clock$min / 60 + clock$sec / 3600) / 24)
  }
  if (inherits(fitted, "POSIXt") && inherits(new, "Date")) {
    return(as.POSIXct(format(new), tz = c(attr(fitted, "tzone"), "")[1], format = "%Y-%m-%d"))
  }
  if (inherits(fitted, "POSIXt") && inherits(new, "POSIXt")) {
    # The same instants on the fitted clock, which a term such as format(time, "%H") reads.
    return(.POSIXct(as.double(new), c(attr(fitted, "tzone"), "")[1]))
  }
  if (inherits(fitted, "difftime") && inherits(new, "difftime")) {
    return(as.difftime(as.double(new, units = units(fitted)), units = units(fitted)))
  }
  kind <- function(column) inherits(column, c("Date", "POSIXt", "difftime", "units"), which = TRUE) > 0
  if (any(kind(new) != kind(fitted)) || !identical(attr(new, "units"), attr(fitted, "units"))) {
    refuse(
      "Column ", quoted(name), " was ", class(fitted)[1], " in the fit, but is ", class(new)[1],
      " in newdata. Give it the same class and unit."
    )
  }
  new
}

kinds_of_text <- c(
  number = "plain numbers", date = "dates or times without a zone", instant = "times with a zone",
  clock = "times of day or durations", mixed = "times with and without a zone"
)

# A new column as the numbers that fitted text of this `kind` gave. That is NULL in a saved result
# that does not record it.
like_fitted_text <- function(new, kind, name) {
  if (is.character(new)) {
    numbers <- read_text(stats::setNames(list(new), name), always = TRUE)[[1]]
    found <- attr(numbers, "kind")
  } else if (inherits(new, "POSIXt") && identical(kind, "instant")) {
    numbers <- as.double(new) / 86400
    found <- "instant"
  } else if (inherits(new, c("Date", "POSIXt"))) {
    numbers <- in_units_of(new, .Date(0), name)
    found <- "date"
  } else if (inherits(new, "difftime")) {
    numbers <- as.double(new, units = "days")
    found <- "clock"
  } else if (is.numeric(new)) {
    numbers <- as_numbers(new)
    found <- "number"
  } else {
    return(new) # like_fitted() names its class
  }
  if (!is.null(kind) && found != kind && !all(is.na(numbers))) {
    refuse(
      "Column ", quoted(name), " held ", kinds_of_text[[kind]], " in the fit, but holds ",
      kinds_of_text[[found]], " in newdata. Write it as the fitted rows have it."
    )
  }
  as.double(numbers)
}
