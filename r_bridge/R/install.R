install_gpusel <- function(source, extras = NULL, envname = "r-gpusel", python = NULL) {
  requirement <- python_requirement(source, extras)
  if (!reticulate::virtualenv_exists(envname)) {
    python <- python %||% reticulate::virtualenv_starter(">=3.11")
    if (is.null(python)) {
      refuse(
        "gpusel needs Python 3.11 or later, and none was found. ",
        "reticulate::install_python() installs one."
      )
    }
    reticulate::virtualenv_create(envname, python, packages = FALSE)
  }
  reticulate::virtualenv_install(envname, requirement)
  invisible(reticulate::virtualenv_python(envname))
}

# What pip is asked for: always a place, never the bare name, which on PyPI is not ours.
python_requirement <- function(source, extras = NULL) {
  extras <- if (length(extras)) paste0("[", paste(extras, collapse = ","), "]")
  if (grepl("^git[+][a-z]+://", source)) {
    return(paste0("gpusel", extras, "@", source))
  }
  if (!file.exists(file.path(source, "pyproject.toml"))) {
    refuse(
      "source must be the folder of a gpusel checkout, or an address that starts with ",
      "git+https://, and ", quoted(source), " is neither."
    )
  }
  paste0(normalizePath(source), extras)
}
