include(GNUInstallDirs)

configure_file(weir.1.in weir.1 @ONLY)

add_custom_command(OUTPUT weir.1.gz DEPENDS weir ${CMAKE_CURRENT_BINARY_DIR}/weir.1 VERBATIM
                   COMMAND weir reference man > settings.roff
                   COMMAND sed "/^.SH SETTINGS/r settings.roff" weir.1 | gzip -9n > weir.1.gz)
add_custom_command(OUTPUT NEWS.gz DEPENDS ../CHANGELOG.md VERBATIM
                   COMMAND gzip -9nc ${PROJECT_SOURCE_DIR}/CHANGELOG.md > NEWS.gz)
# The binary holds a copy of dygraphs, so its notice goes with it.
find_file(DYGRAPHS_COPYRIGHT copyright PATHS /usr/share/doc/libjs-dygraphs NO_DEFAULT_PATH REQUIRED)
add_custom_command(OUTPUT copyright DEPENDS ../LICENSE ${DYGRAPHS_COPYRIGHT} VERBATIM
                   COMMAND sed "$a\\\\nThe console's charts are drawn by dygraphs, whose notice follows.\\n"
                           ${PROJECT_SOURCE_DIR}/LICENSE | cat - ${DYGRAPHS_COPYRIGHT} > copyright)
add_custom_target(manuals ALL DEPENDS weir.1.gz NEWS.gz copyright)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME program)
install(TARGETS weir)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/weir.1.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ TYPE DOC PATTERN __pycache__ EXCLUDE)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/NEWS.gz TYPE DOC)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/copyright TYPE DOC)
install(FILES weir.conf weir.service DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples)

# Only for the .deb: `cmake --install` would overwrite an operator's settings.
set(debian_only COMPONENT service EXCLUDE_FROM_ALL)
install(FILES weir.conf DESTINATION /etc/weir ${debian_only})
install(FILES weir.service DESTINATION /lib/systemd/system ${debian_only})
install(FILES debian/lintian-overrides DESTINATION share/lintian/overrides RENAME weir
        ${debian_only})

set(CPACK_GENERATOR DEB)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_COMPONENTS_ALL program service)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PACKAGE_CONTACT "The weir authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "durable message broker that speaks the Redis protocol")
set(CPACK_PACKAGE_DESCRIPTION
    "weir serves channels, blocking queues and streams with consumer groups to
Redis clients, and to browsers over WebSocket. By default, whatever it has
acknowledged is on disk, and a backlog that outgrows memory moves there too.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# libwebsockets loads its event loop with dlopen, which dpkg-shlibdeps cannot see.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "adduser, libwebsockets-evlib-uv")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS redis-tools)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles postinst prerm postrm)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/debian/)
include(CPack)
