# The way to Python. A request and its reply hold only lists, strings, numbers and arrays.

session <- new.env(parent = emptyenv())

# Runs one action of gpusel.r.entry, and raises what Python raised. `present` makes the R object.
python <- function(action, ..., present = identity) {
  request <- outbound(list(...))
  # rpy2 gives NULL for a Ctrl-C that came while values were crossing over.
  reply <- transport()(action, request) %||% list(interrupted = TRUE)
  for (raised in reply$warnings) {
    warning(warningCondition(raised$message, class = c(raised$class, "gpusel_warning")))
  }
  if (!is.null(reply$error)) {
    stop(errorCondition(reply$error$message, class = unique(c(reply$error$class, "gpusel_error"))))
  }
  if (reply$interrupted) {
    interrupt(if (!is.null(reply$value)) present(inbound(reply$value)))
  }
  present(inbound(reply$value))
}

# gpusel.r.expose() sets the option when R runs inside Python.
transport <- function() {
  getOption("gpusel.transport") %||% session$transport %||% start_python()
}

has_python <- function() !is.null(getOption("gpusel.transport") %||% session$transport)

# By the module's name reticulate finds the environment r-gpusel, which install_gpusel() makes. It
# must know that name before anything starts Python, as py_config() does. This starts nothing.
announce_module <- function(...) reticulate::import("gpusel", delay_load = TRUE)

# A Python that was started before gpusel was loaded is another one, and cannot be replaced. It can
# still use the packages of r-gpusel, if that was made with the same version of Python.
add_own_environment <- function() {
  version <- paste0("python", reticulate::py_version())
  home <- file.path(reticulate::virtualenv_root(), "r-gpusel")
  folder <- file.path(home, "lib", version, "site-packages")
  if (dir.exists(folder)) reticulate::import("site")$addsitedir(normalizePath(folder))
}

start_python <- function() {
  if (reticulate::py_available() && !reticulate::py_module_available("gpusel")) add_own_environment()
  entry <- tryCatch(reticulate::import("gpusel.r.entry"), error = function(error) {
    stop(errorCondition(paste0(
      "The Python half of gpusel could not be loaded. Install it with ",
      "install_gpusel(\"<folder of the checkout>\") and restart R, or set RETICULATE_PYTHON to a ",
      "Python that has it. It is not on PyPI. If it is installed, restart R, and load gpusel before ",
      "anything else starts Python.\nreticulate said: ", conditionMessage(error)
    ), class = "gpusel_error"))
  })
  session$transport <- entry$call
}

# Both transports turn an array into an ndarray without a copy, and a lone value into a scalar.
outbound <- function(value, name = "a value") {
  if (inherits(value, "strings")) {
    value <- as_utf8(unclass(value))
    return(if (length(value) > 1) value else as.list(value))
  }
  if (is.list(value)) {
    value <- unclass(value)
    for (i in seq_along(value)) {
      if (!is.null(value[[i]])) value[[i]] <- outbound(value[[i]], names(value)[i] %||% name)
    }
    return(value)
  }
  if (is.null(value) || is.array(value) || is.raw(value)) {
    return(value)
  }
  if (!is.atomic(value) || anyNA(value)) {
    refuse(name, " must be a number, a string, TRUE or FALSE, and not NA.")
  }
  value <- as.vector(value)
  if (is.character(value)) value <- as_utf8(value)
  if (length(value) == 1) value else as.list(value)
}

# R carries the bytes of a file that was read in the wrong encoding, but Python cannot take them.
as_utf8 <- function(text) {
  text <- enc2utf8(text)
  if (!all(valid <- validUTF8(text))) {
    refuse(
      "The text ", quoted(iconv(text[!valid][1], "UTF-8", "UTF-8", sub = "byte")), " is not valid UTF-8. ",
      "Read its file with the right encoding, as in read.csv(file, fileEncoding = \"latin1\")."
    )
  }
  text
}

# Strings that are a list in Python, even if there is only one.
strings <- function(values) structure(as.character(values), class = "strings")

inbound <- function(value) {
  if (!is.list(value)) {
    return(if (length(dim(value)) == 1) as.vector(value) else value)
  }
  nested <- vapply(value, is.list, NA) | lengths(lapply(value, dim)) == 1
  value[nested] <- lapply(value[nested], inbound)
  switch(value[["pandas"]] %||% "none",
    none = value,
    coded = decoded(value$values)[replace(value$codes, value$codes == 0, NA)],
    series = stats::setNames(value$values, value$index),
    matrix = structure(value$values, dimnames = list(value$index, as.character(value$columns))),
    frame = data_frame(stats::setNames(value$values, value$columns), value$index)
  )
}

# Strings, or a list of vectors of them, of which an empty one arrives as a list.
decoded <- function(values) if (is.list(values)) lapply(values, as.character) else values

# Much faster than data.frame(), and it keeps list columns and names as they are.
data_frame <- function(columns, row_names = NULL) {
  structure(columns,
    class = "data.frame", row.names = row_names %||% .set_row_names(length(columns[[1]]))
  )
}

# Python cannot see that RStudio's console is interactive. An R inside Python always claims to be.
show_progress <- function(progress) {
  progress %||% if (interactive() && is.null(getOption("gpusel.transport"))) TRUE
}

# Does what Ctrl-C does in R, so try() does not catch it, and keeps the models found so far.
interrupt <- function(selection) {
  session$interrupted <- selection
  text <- if (is.null(selection)) {
    "Interrupted."
  } else {
    "The search was interrupted; last_interrupted() gives the best models found."
  }
  signalCondition(structure(
    list(message = text, call = NULL, selection = selection),
    class = c("gpusel_interrupt", "interrupt", "condition")
  ))
  message(text)
  invokeRestart("abort")
}

last_interrupted <- function() session$interrupted
