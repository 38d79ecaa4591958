# Installs the R package, and the Python package that it calls, from this checkout. Run either of
#
#     Rscript r_bridge/install.R
#     source("r_bridge/install.R")

local({
  # source() keeps the file's name in its frame, and the folder that it left if it had chdir = TRUE.
  sourcing <- Find(function(frame) is.character(frame$ofile), sys.frames(), right = TRUE)
  folder <- if (is.null(sourcing)) {
    script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
    dirname(gsub("~+~", " ", script, fixed = TRUE))
  } else if (is.null(sourcing$owd)) {
    dirname(sourcing$ofile)
  } else {
    "."
  }
  package <- normalizePath(folder)

  # Rscript does not offer to make a personal library, as an interactive R does.
  if (file.access(.libPaths()[1], 2) != 0) {
    personal <- strsplit(Sys.getenv("R_LIBS_USER"), .Platform$path.sep)[[1]][1]
    dir.create(personal, recursive = TRUE, showWarnings = FALSE)
    .libPaths(c(personal, .libPaths()))
  }

  # install.packages() only warns when it fails, so a step may also have a test of its success.
  step <- function(what, code, worked = TRUE) {
    fail <- function(why) stop("Installing ", what, " failed: ", why, call. = FALSE)
    tryCatch(code, error = function(error) fail(conditionMessage(error)))
    if (!worked) fail("the messages above say why.")
  }

  has_reticulate <- function() {
    nzchar(system.file(package = "reticulate")) && packageVersion("reticulate") >= "1.41"
  }
  if (!has_reticulate()) {
    repos <- getOption("repos")
    repos <- replace(repos, repos == "@CRAN@", "https://cloud.r-project.org")
    step("reticulate", install.packages("reticulate", repos = repos), has_reticulate())
  }
  arguments <- c("CMD", "INSTALL", "-l", shQuote(.libPaths()[1]), shQuote(package))
  status <- system2(file.path(R.home("bin"), "R"), arguments)
  step("the R package gpusel", NULL, status == 0)
  step("the Python package gpusel", gpusel::install_gpusel(dirname(package)))
  invisible()
})
