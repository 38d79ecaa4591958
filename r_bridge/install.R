# Installs the R package, and the Python package that it calls, from this checkout:
#
#     Rscript r_bridge/install.R

script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
package <- dirname(normalizePath(gsub("~+~", " ", script, fixed = TRUE)))

# Rscript does not offer to make a personal library, as an interactive R does.
if (file.access(.libPaths()[1], 2) != 0) {
  personal <- strsplit(Sys.getenv("R_LIBS_USER"), .Platform$path.sep)[[1]][1]
  dir.create(personal, recursive = TRUE, showWarnings = FALSE)
  .libPaths(c(personal, .libPaths()))
}
if (!nzchar(system.file(package = "reticulate")) || packageVersion("reticulate") < "1.41") {
  repos <- getOption("repos")
  install.packages("reticulate", repos = replace(repos, repos == "@CRAN@", "https://cloud.r-project.org"))
}
install.packages(package, repos = NULL, type = "source")
gpusel::install_gpusel(dirname(package))
