// The report: one HTML page that loads nothing else, with its charts as inline SVG.
#pragma once

#include "api/tools/findings.hpp"

namespace nt::cli {

std::string report_page(const nettune::Network& network, const std::string& title, const Findings& findings);

/// The charts take their colours from the page's style sheet.
std::string latency_chart(const Findings& findings);
std::string share_chart(const Findings& findings);
std::string trials_chart(const Findings& findings);
std::string roofline_chart(const Findings& findings);

/// Makes text safe to put inside an element or a quoted attribute.
std::string escaped(std::string_view text);

}  // namespace nt::cli
