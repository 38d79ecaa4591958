# Which function answers each generic for each kind of result.
#
# To add a method, define `generic.gpusel_kind`, and list the generic here if it is new. Every pair
# is registered, because R's default methods would answer NULL, or ignore their arguments.

result_kinds <- c("selection", "fit", "average", "ridge", "ridges", "batch", "cv", "stability")

# A fit answers these as its lm does.
lm_generics <- c(
  "case.names", "cooks.distance", "dfbeta", "dfbetas", "drop1", "hatvalues", "influence",
  "model.matrix", "rstandard", "rstudent", "variable.names"
)

# Questions about one model. A selection or a cross-validation passes them to the one it chooses.
model_generics <- c(
  lm_generics, "anova", "as_lm", "augment", "coef", "confint", "deviance", "df.residual", "family",
  "fitted", "formula", "glance", "logLik", "model.frame", "predict", "residuals", "sigma", "terms", "vcov"
)

other_generics <- c(
  "$", "[[", "as.data.frame", "get_model", "head", "na.action", "nobs", "plot", "print", "summary",
  "tail", "tidy", "update", "weights"
)

broom_generics <- c("augment", "glance", "tidy")

.onLoad <- function(libname, pkgname) {
  code <- environment(register_methods)
  register_methods(setdiff(c(model_generics, other_generics), broom_generics), code)
  for (class in paste0("summary.gpusel_", c("selection", "fit", "glm", "average", "ridge", "batch"))) {
    registerS3method("print", class, code[[paste0("print.", class)]], baseenv())
  }
  for_broom <- function(...) register_methods(broom_generics, code)
  setHook(packageEvent("generics", "onLoad"), for_broom)
  if (isNamespaceLoaded("generics")) for_broom()
  if (is.null(getOption("gpusel.transport"))) {
    setHook(packageEvent("reticulate", "onLoad"), announce_module)
    if (isNamespaceLoaded("reticulate") && !reticulate::py_available()) announce_module()
  }
}

register_methods <- function(generics, code) {
  for (generic in generics) {
    home <- list2env(stats::setNames(list(generic_function(generic)), generic), parent = baseenv())
    for (kind in result_kinds) {
      registerS3method(generic, paste0("gpusel_", kind), method_for(generic, kind, code), home)
    }
    # A logistic or Poisson fit inherits the other methods from gpusel_fit.
    of_glm <- code[[paste0(generic, ".gpusel_glm")]]
    if (!is.null(of_glm)) registerS3method(generic, "gpusel_glm", of_glm, home)
  }
}

generic_function <- function(generic) {
  package <- if (generic %in% broom_generics) "generics" else if (generic %in% c("head", "tail")) "utils"
  own <- get0(generic, environment(generic_function), inherits = FALSE)
  own %||% get(generic, asNamespace(package %||% "stats"))
}

method_for <- function(generic, kind, code) {
  force(generic)
  force(kind)
  defined <- function(kind) code[[paste0(generic, ".gpusel_", kind)]]
  if (!is.null(defined(kind))) {
    defined(kind)
  } else if (kind %in% c("selection", "cv") && generic %in% model_generics) {
    function(...) of_chosen_model(generic_function(generic), ...)
  } else if (kind == "fit" && generic %in% lm_generics) {
    function(...) of_lm(generic, ...)
  } else {
    defined("result") %||% function(...) refuse_generic(generic, kind)
  }
}

# `size`, `rank` and `criterion` choose the model, and so do single values without a name.
of_chosen_model <- function(.generic, ...) {
  arguments <- list(...)
  own <- Position(function(value) inherits(value, c("gpusel_selection", "gpusel_cv")), arguments)
  result <- arguments[[own]]
  arguments <- arguments[-own]
  names <- names(arguments) %||% character(length(arguments))
  single <- vapply(arguments, function(value) is.null(value) || is.atomic(value) && length(value) == 1, NA)
  choosing <- names %in% c("size", "rank", "criterion") | !nzchar(names) & single
  model <- do.call(get_model, c(list(result), arguments[choosing]))
  do.call(.generic, c(list(model), arguments[!choosing]))
}

# Calls lm's or glm's method, with only those arguments that it names.
of_lm <- function(.generic, ...) {
  others <- list(...)[-1]
  if (is_correlated(..1) && .generic %in% names(gls_diagnostics)) {
    do.call(check_unused, others)
    return(by_row(ask(..1, gls_diagnostics[[.generic]]), ..1$design))
  }
  model <- as_lm(..1)
  home <- environment(generic_function(.generic))
  methods <- lapply(c(class(model), "default"), utils::getS3method, f = .generic, optional = TRUE, envir = home)
  method <- Find(is.function, methods)
  do.call(check_unused, c(others[nzchar(names(others))], list(.but = names(formals(method)))))
  do.call(generic_function(.generic), c(list(quote(model)), others))
}

refuse_generic <- function(generic, kind) {
  advice <- switch(kind,
    batch = ,
    ridges = "get_model(x, key) gives the result of one problem.",
    "names(x) lists what it holds."
  )
  refuse(generic, "() is not defined for a result of the class gpusel_", kind, ". ", advice)
}

get_model <- function(x, ...) UseMethod("get_model")

# The model that a selection or a cross-validation chooses. Any other value stays as it is.
chosen_model <- function(x) if (inherits(x, c("gpusel_selection", "gpusel_cv"))) get_model(x) else x

# What every kind of result answers alike, unless it has a method of its own.

`$.gpusel_result` <- function(x, name) component(x, name)

`[[.gpusel_result` <- function(x, i, ...) {
  if (is.character(i) && length(i) == 1) component(x, i) else .subset2(x, i, ...)
}

as.data.frame.gpusel_result <- function(x, row.names = NULL, optional = FALSE, ...) {
  check_unused(..., .but = c("stringsAsFactors", "check.names", "fix.empty.names")) # from data.frame()
  table <- flat_table(x)
  if (!is.null(row.names)) row.names(table) <- row.names
  table
}

head.gpusel_result <- function(x, n = 6, ...) {
  check_unused(...)
  utils::head(flat_table(x), n)
}

tail.gpusel_result <- function(x, n = 6, ...) {
  check_unused(...)
  utils::tail(flat_table(x), n)
}

nobs.gpusel_result <- function(object, use.fallback = FALSE, ...) {
  check_unused(...)
  if (inherits(object, "gpusel_batch")) {
    return(stats::setNames(object$table$n, object$keys))
  }
  .subset2(object, "n") %||% length(row_names(object$design))
}

# As for an lm, NULL means that the rows have no weights.
weights.gpusel_result <- accessor(function(x) {
  design <- if (inherits(x, "gpusel_batch")) all_rows(x$design) else x$design
  weights <- design$weights[design$kept %||% TRUE]
  if (!is.null(weights)) stats::naresid(design$na.action, weights)
})

na.action.gpusel_result <- accessor(function(x) {
  design <- x$design
  if (is.null(design$kept)) {
    return(design$na.action)
  }
  structure(seq_len(nrow(design$x))[-design$kept], class = "omit")
})

# The printout of the other kinds is their summary already.
summary.gpusel_result <- accessor(identity)

# The dot of a new formula stands for all the candidates, not only for the chosen ones.
update.gpusel_result <- function(object, formula., ...) {
  call <- match.call()
  call[[1]] <- quote(stats::update)
  if (inherits(object, "lm") && is_lm_code(parent.frame())) {
    call$object <- as_lm(object)
    return(eval(call, parent.frame()))
  }
  old <- list(call = object$call)
  if (!missing(formula.)) {
    if (is.null(old$call$formula)) refuse("This result was not made from a formula.")
    old$formula <- stats::formula(object$design$terms)
    old$call$exclude <- NULL # those terms are gone from the formula
  }
  lost <- setdiff(names(Filter(is_passed_on, as.list(old$call))), ...names())
  if (length(lost)) {
    refuse(quoted(lost), " came through another function's dots, so update() needs it again.")
  }
  call$object <- old
  result <- eval(call, parent.frame())
  errors <- attr(object, "robust")
  if (is.null(errors)) {
    return(result)
  }
  # Inside Python the functions are attached without a namespace.
  name <- if (isNamespaceLoaded("gpusel")) quote(gpusel::robust) else quote(robust)
  if (is.call(result)) as.call(c(name, result, errors)) else do.call(robust, c(list(result), errors))
}
