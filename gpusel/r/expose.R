# Attaches the R package from its sources, as its NAMESPACE says, without installing it.

expose <- function(folder, transport) {
  options(gpusel.transport = transport)
  if ("package:gpusel" %in% search()) {
    return(invisible())
  }
  namespace <- parseNamespaceFile(basename(folder), dirname(folder))
  code <- new.env(parent = imports_of(namespace))
  code$.packageName <- "gpusel" # so that S3 dispatch treats it as a package's top level
  for (file in list.files(file.path(folder, "R"), full.names = TRUE)) {
    sys.source(file, code, keep.source = FALSE)
  }
  for (row in seq_len(nrow(namespace$S3methods))) {
    register(namespace$S3methods[row, ], code)
  }
  code$.onLoad()
  # Under this name, a script's library(gpusel) finds that there is nothing left to do.
  attached <- attach(mget(namespace$exports, code), name = "package:gpusel", warn.conflicts = FALSE)
  attr(attached, "path") <- folder
  invisible()
}

imports_of <- function(namespace) {
  imports <- new.env(parent = .BaseNamespaceEnv)
  for (import in namespace$imports) {
    for (name in import[[2]]) imports[[name]] <- getExportedValue(import[[1]], name)
  }
  imports
}

# `method` is a row of generic, class, function and, if that may load later, the generic's package.
register <- function(method, code) {
  definition <- code[[if (is.na(method[3])) paste(method[1], method[2], sep = ".") else method[3]]]
  package <- method[4]
  now <- function(...) {
    home <- if (is.na(package)) code else asNamespace(package)
    registerS3method(method[1], method[2], definition, home)
  }
  if (!is.na(package)) setHook(packageEvent(package, "onLoad"), now)
  if (is.na(package) || isNamespaceLoaded(package)) now()
}
