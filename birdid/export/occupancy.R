# Reads birdid's occupancy tables, and shapes them for unmarked and spOccupancy. It needs only base R.
#
#   source("occupancy/occupancy.R")
#   survey <- read_occupancy("occupancy/occupancy.csv")
#   unmarked_frame(survey, "Strix aluco")

# y and effort (hours) are arrays of species by site by occasion. day is the day of the year of each occasion.
read_occupancy <- function(path) {
  read <- function(path) {
    lines <- readLines(path, encoding = "UTF-8")
    lines[1] <- sub("^[^s]*site", "site", lines[1], useBytes = TRUE)  # the byte-order mark
    Encoding(lines) <- "UTF-8"
    # As text, because sites may be named 01, T or NA.
    read.csv(text = lines, colClasses = "character", na.strings = character(), encoding = "UTF-8")
  }
  long <- read(path)
  sites <- read(sub("\\.[^.]*$", ".sites.csv", path))
  covariates <- type.convert(sites[-1], as.is = FALSE)
  rownames(covariates) <- sites$site

  axes <- list(species = unique(long$scientific_name), site = sites$site, date = unique(long$date))
  size <- unname(lengths(axes))
  as_array <- function(values) {  # The rows go by site, then species, then occasion.
    values <- as.numeric(replace(values, values == "NA", NA))
    array(aperm(array(values, size[c(3, 1, 2)]), c(2, 3, 1)), size, axes)
  }
  y <- as_array(long$detected)
  effort <- as_array(long$effort_s) / 3600
  y[effort == 0] <- NA  # Where only a person listened, there are no zeros to go with the ones.
  list(y = y, effort = effort, day = as.numeric(long$day_of_year[seq_along(axes$date)]), sites = covariates)
}

# Some species, at the sites and occasions at which all of them were searched for.
select_species <- function(survey, species) {
  unknown <- setdiff(species, dimnames(survey$y)$species)
  if (length(unknown)) stop("not in this export: ", paste(unknown, collapse = ", "))
  effort <- apply(survey$effort[species, , , drop = FALSE], 2:3, min)
  sampled <- rowSums(effort) > 0
  if (!any(sampled)) stop("no site was searched for all of: ", paste(species, collapse = ", "))
  effort <- effort[sampled, , drop = FALSE]
  effort[effort == 0] <- NA
  y <- survey$y[species, sampled, , drop = FALSE]
  y[rep(is.na(effort), each = length(species))] <- NA
  day <- matrix(survey$day, nrow(effort), ncol(effort), byrow = TRUE)
  day[is.na(effort)] <- NA
  list(y = y, occ.covs = droplevels(survey$sites[sampled, ]), det.covs = list(effort = effort, day = day))
}

# Every species that the model searched for.
searched_species <- function(survey) dimnames(survey$y)$species[rowSums(survey$effort) > 0]

# Only occu() copes with NA in a site covariate. The others refuse it, even in one that the model does not use.
complete_covariates <- function(sites) data.frame(site = seq_len(nrow(sites)), sites[colSums(is.na(sites)) == 0])

history_of <- function(y, species) array(y[species, , ], dim(y)[-1], dimnames(y)[-1])

# For occu() with one species, and for occuMulti() with several.
unmarked_frame <- function(survey, species) {
  data <- select_species(survey, species)
  histories <- sapply(species, history_of, y = data$y, simplify = FALSE)
  if (length(species) == 1) {
    unmarked::unmarkedFrameOccu(histories[[1]], data$occ.covs, data$det.covs)
  } else {
    unmarked::unmarkedFrameOccuMulti(histories, complete_covariates(data$occ.covs), data$det.covs)
  }
}

# For PGOcc() with one species, and for msPGOcc() with several.
spoccupancy_data <- function(survey, species = searched_species(survey)) {
  data <- select_species(survey, species)
  if (length(species) == 1) data$y <- history_of(data$y, species)
  data$occ.covs <- complete_covariates(data$occ.covs)
  data
}
